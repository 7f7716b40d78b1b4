# Each target sets up the virtual environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
PYTEST = -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)
JAX ?= jax
TORCH ?= torch==2.13.0
export TF_CPP_MIN_LOG_LEVEL ?= 2
export PIP_DISABLE_PIP_VERSION_CHECK = 1
# The tests start many processes, each of which would otherwise compile the whole package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-jax test-torch test-cuda test-oldest test-manual lint check-install
.PHONY: manual notebooks bench clean

demo: .venv/ready
	.venv/bin/python examples/quickstart.py $(DATA)

test: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) -m "not slow"

test-slow: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) -m slow

# Without what is about files, arguments and exports, and would run the same on any backend.
NOT_ON_JAX = data/photos data/tables data/test_calendars.py drop_in serving/test_export.py \
	tuners/storage/test_store.py tuners/strategies
test-jax: .venv-jax/ready
	KERAS_BACKEND=jax .venv-jax/bin/python $(PYTEST) $(NOT_ON_JAX:%=--ignore=tests/%)

test-torch: .venv-torch/ready
	KERAS_BACKEND=torch .venv-torch/bin/python $(PYTEST) tests/backend tests/layers tests/blocks/test_contract.py \
		tests/drop_in/test_tutorials.py tests/serving/test_stored.py tests/tasks/test_every_task.py \
		tests/data/test_streams.py tests/serving/test_export.py::test_another_backend_says_to_save_and_load

# Compiles every family's training step for a T4 and an H100, and needs neither.
test-cuda: .venv-cuda/ready
	XLA_FLAGS= KERAS_BACKEND=jax JAX_PLATFORMS=cpu PYTHONPATH=.venv-cuda .venv/bin/python $(PYTEST) tests/cuda

# With every dependency at the lowest version that setup.cfg allows: what leans on them most.
ON_OLDEST = data reporting tasks/test_photos.py layers/test_estimators.py drop_in/test_sklearn.py \
	serving/test_stored.py
test-oldest: .venv-oldest/ready
	KERAS_BACKEND=tensorflow .venv-oldest/bin/python $(PYTEST) $(ON_OLDEST:%=tests/%)

# The notebooks, and the code in the docs, with XLA optimising as it does for users.
test-manual: .venv/ready-to-test
	XLA_FLAGS= KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) tests/manual
	.venv/bin/mkdocs build --strict

manual: .venv/ready-to-test
	.venv/bin/python examples/_build.py --execute
	.venv/bin/mkdocs build --strict

notebooks: .venv/ready-to-test
	.venv/bin/python examples/_build.py

lint: .venv/ready-to-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Takes about five hours. SUITES="speed keras" runs some of it.
bench: .venv-cuda/ready
	.venv/bin/python benchmarks/run.py "$(DATA)" $(SUITES)

check-install: .venv/ready
	bash .ci/check-install

clean:
	rm -rf .venv .venv-* build dist site fastak.egg-info

.venv/ready: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable .
	touch $@

# With JAX as well, so that the tests can move a saved model from one backend to the other.
.venv/ready-to-test: .venv/ready
	.venv/bin/pip install --quiet --editable '.[export,jax,lint,manual,pretrained,ray,test]'
	touch $@

# JAX's CUDA compiler alone, in a folder of its own: in .venv, JAX would look for a GPU.
.venv-cuda/ready: .venv/ready-to-test
	version=$$(.venv/bin/python -c 'import jaxlib; print(jaxlib.__version__)'); \
	.venv/bin/pip install --quiet --upgrade --no-deps --target $(@D) \
		jax-cuda12-pjrt==$$version jax-cuda12-plugin==$$version nvidia-cuda-nvcc-cu12
	touch $@

.venv-oldest/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python .ci/requirements.py export pretrained test | sed 's/>=/==/' > $(@D)/wanted.txt
	$(@D)/bin/pip install --quiet --requirement $(@D)/wanted.txt
	touch $@

# Everything but TensorFlow.
.venv-jax/ready: BACKEND = '$(JAX)'
.venv-torch/ready: BACKEND = '$(TORCH)'
.venv-jax/ready .venv-torch/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python .ci/requirements.py pretrained test | grep -v '^tensorflow' > $(@D)/wanted.txt
	$(@D)/bin/pip install --quiet --requirement $(@D)/wanted.txt $(BACKEND)
	! $(@D)/bin/pip show --quiet tensorflow 2> /dev/null
	touch $@
