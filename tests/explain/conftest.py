import pytest

from zoo.explain import Explainer


@pytest.fixture(scope="session")
def explainer(translator):
    """Tracing its passes takes seconds, so the tests share one."""
    return Explainer(translator)
