import pytest


@pytest.fixture(scope="module")
def orb_weights(tmp_path_factory):
    """Random, and at full size, as the package's loader knows no other."""
    import torch
    from orb_models.forcefield import pretrained

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("orb") / "random.ckpt"
    torch.save(pretrained.orb_v3_conservative_architecture(device="cpu").state_dict(), path)
    return str(path)
