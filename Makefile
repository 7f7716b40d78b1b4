# Each target sets up the virtual environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
PYTEST = -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)
export TF_CPP_MIN_LOG_LEVEL ?= 2
export PIP_DISABLE_PIP_VERSION_CHECK = 1

.PHONY: demo test test-slow test-jax lint check-install clean

demo: .venv/ready
	.venv/bin/python examples/quickstart.py $(DATA)

test: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) -m "not slow"

test-slow: .venv/ready-to-test
	KERAS_BACKEND=tensorflow .venv/bin/python $(PYTEST) -m slow

test-jax: .venv-jax/ready
	KERAS_BACKEND=jax .venv-jax/bin/python $(PYTEST)

lint: .venv/ready-to-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

check-install: .venv/ready
	bash .ci/check-install

clean:
	rm -rf .venv .venv-jax .venv-autokeras build dist fastak.egg-info

.venv/ready: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable .
	touch $@

# With JAX as well, so that the tests can move a saved model from one backend to the other.
.venv/ready-to-test: .venv/ready
	.venv/bin/pip install --quiet --editable '.[export,jax,lint,pretrained,test]'
	touch $@

# Everything but TensorFlow.
.venv-jax/ready: setup.cfg
	$(PYTHON) -m venv .venv-jax
	.venv-jax/bin/python .ci/requirements.py jax pretrained test | grep -v '^tensorflow' > .venv-jax/wanted.txt
	.venv-jax/bin/pip install --quiet --requirement .venv-jax/wanted.txt
	! .venv-jax/bin/pip show --quiet tensorflow 2> /dev/null
	touch $@
