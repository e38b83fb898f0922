import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="package", autouse=True)
def private_sdk(tmp_path_factory):
    """The SDK that wavefold makes from the wheel goes in a folder of the tests' own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.delenv("QNN_SDK_ROOT", raising=False)
        yield
