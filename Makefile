# Each target sets up the virtual environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
PYTEST = -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)
JAX ?= jax
TORCH ?= torch==2.13.0
export TF_CPP_MIN_LOG_LEVEL ?= 2
export PIP_DISABLE_PIP_VERSION_CHECK = 1
# The tests start many processes, each of which would otherwise compile the whole package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-jax test-torch test-pages lint check-install
.PHONY: test-all test-nightly test-jax-all test-torch-all test-cuda test-oldest test-notebooks
.PHONY: test-gpu manual notebooks bench clean

demo: .venv/ready
	.venv/bin/python examples/quickstart.py $(DATA)

test: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) -m "not slow"

test-slow: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) -m "slow and not nightly"

test-jax: .venv-others/ready
	KERAS_BACKEND=jax .venv-others/bin/python $(PYTEST) -m "not slow" \
		tests/backend tests/layers tests/training tests/gpu tests/tasks/test_every_task.py

test-torch: .venv-others/ready
	KERAS_BACKEND=torch .venv-others/bin/python $(PYTEST) \
		tests/tasks/test_every_task.py tests/serving/test_stored.py

# The code in the docs.
test-pages: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) tests/manual/test_pages.py

# What CI runs, and then all that it leaves out, except what needs a GPU.
test-all:
	bash .ci/run
	$(MAKE) test-nightly test-jax-all test-torch-all test-cuda test-oldest test-notebooks

test-nightly: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) -m nightly

# Without what is about files, arguments and exports, and would run the same on any backend.
NOT_ON_JAX = data/photos data/tables data/test_calendars.py drop_in serving/test_export.py \
	tuners/storage/test_store.py tuners/strategies
test-jax-all: .venv-others/ready
	KERAS_BACKEND=jax .venv-others/bin/python $(PYTEST) $(NOT_ON_JAX:%=--ignore=tests/%)

test-torch-all: .venv-others/ready
	KERAS_BACKEND=torch .venv-others/bin/python $(PYTEST) tests/backend tests/layers \
		tests/blocks/test_contract.py tests/drop_in/test_tutorials.py tests/data/test_streams.py \
		tests/training/test_feed.py tests/training/test_gpu_readiness.py tests/gpu \
		tests/serving/test_export.py::test_another_backend_says_to_save_and_load

# Compiles every family's program for a T4 and an H100, and breaks the real cuDNN. It needs no GPU.
test-cuda: .venv-cuda/ready
	XLA_FLAGS= KERAS_BACKEND=jax PYTHONPATH=.venv-cuda .venv/bin/python $(PYTEST) tests/cuda

# In the environment of PYTHON, which needs pytest and a KERAS_BACKEND that sees a GPU.
ON_GPU = gpu layers backend/test_generic.py backend/test_lean.py blocks/test_muon.py \
	training/test_feed.py training/test_metrics.py tasks/test_every_task.py
test-gpu:
	FASTAK_TEST_GPU=1 $(PYTHON) -m pytest -p no:benchmark $(ON_GPU:%=tests/%) $(ARGS) \
		tests/serving/test_stored.py::test_a_saved_file_gives_the_answers_that_it_gave

# With every dependency at the lowest version that setup.cfg allows: what leans on them most.
ON_OLDEST = data reporting tasks/test_photos.py layers/test_estimators.py drop_in/test_sklearn.py \
	serving/test_stored.py
test-oldest: .venv-oldest/ready
	KERAS_BACKEND=tensorflow .venv-oldest/bin/python $(PYTEST) $(ON_OLDEST:%=tests/%)

# With XLA optimising as it does for users. The site is built from their outputs.
test-notebooks: .venv/ready-to-test
	XLA_FLAGS= KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) tests/manual/test_notebooks.py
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

# Takes about four hours. NAMES="speed.serving peers.tables" runs some of it.
bench: .venv-cuda/ready
	.venv/bin/python -m benchmarks.run "$(DATA)" $(NAMES)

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

# JAX's CUDA compiler and cuDNN, in a folder of its own: in .venv, JAX would look for a GPU.
.venv-cuda/ready: .venv/ready-to-test
	version=$$(.venv/bin/python -c 'import jaxlib; print(jaxlib.__version__)'); \
	.venv/bin/pip install --quiet --upgrade --no-deps --target $(@D) \
		jax-cuda12-pjrt==$$version jax-cuda12-plugin==$$version nvidia-cuda-nvcc-cu12 nvidia-cudnn-cu12
	touch $@

.venv-oldest/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python .ci/requirements.py export pretrained test | sed 's/>=/==/' > $(@D)/wanted.txt
	$(@D)/bin/pip install --quiet --requirement $(@D)/wanted.txt
	touch $@

# Everything but TensorFlow.
.venv-others/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python .ci/requirements.py pretrained test | grep -v '^tensorflow' > $(@D)/wanted.txt
	$(@D)/bin/pip install --quiet --requirement $(@D)/wanted.txt '$(JAX)' '$(TORCH)'
	! $(@D)/bin/pip show --quiet tensorflow 2> /dev/null
	touch $@
