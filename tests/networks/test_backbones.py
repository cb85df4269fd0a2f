import pytest
import timm
import torch

from lookalike.core.exceptions import SettingError
from lookalike.networks import Network, load_backbone
from lookalike.networks.backbones import is_plain_vit
from lookalike.networks.vit import optimize_vit


@pytest.mark.parametrize("name", ["deit_tiny_patch16_224", "deit_tiny_distilled_patch16_224"])
def test_a_size_is_honoured_where_the_network_allows_it(tiny_timm, name):
    network = Network(load_backbone(name, 128))
    assert network.preprocess.shape == (128, 128, 3)
    assert network(torch.zeros(1, 128, 128, 3, dtype=torch.uint8)).shape == (1, 192)


def test_a_size_that_the_weights_do_not_fit_is_refused(tiny_timm):
    with pytest.raises(SettingError, match="takes only 224 x 224"):
        load_backbone("gmlp_s16_224", 128)


def test_a_name_alone_does_not_make_a_plain_vit():
    names = "dinov2", "timm/test_vit", "mobilevit_s", "resnet50", "nothing"
    assert list(map(is_plain_vit, names)) == [True, True, False, False, False]


def test_the_optimized_vit_gives_the_same_features():
    vit = timm.create_model("test_vit", num_classes=0, qk_norm=True).eval()
    images = torch.rand(2, 3, 160, 160)
    expected = vit(images)
    optimize_vit(vit)
    assert type(vit.blocks[-1]).__name__ == "_ClassTokenBlock"
    torch.testing.assert_close(vit(images), expected)
