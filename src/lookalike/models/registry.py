"""The built-in models, as data."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from lookalike.core.hub import HubFile
from lookalike.images import Preprocess
from lookalike.images.preprocessing import FACE_DETECTOR

GRAPH_DIRECTORY = Path(__file__).parent / "graphs"
BOUNDS_DIRECTORY = Path(__file__).parent / "bounds"
DEFAULT_GALLERY_MODEL = "siglip2"


@dataclass(frozen=True)
class TextTower:
    tokenizer: HubFile
    token_count: int
    embedding_key: str  # the token embedding table in the model's weights


@dataclass(frozen=True)
class BuiltInModel:
    name: str
    description: str
    backbone: str
    weights: HubFile  # safetensors for the graph in `GRAPH_DIRECTORY`, or the publisher's ONNX
    preprocess: Preprocess
    output: str  # "vectors" is (dimensions,); "patches" is (rows, columns, dimensions)
    dimensions: int
    licence: str
    text: TextTower | None = None
    float_first_mlp: bool = True  # as for `quantize_graph`
    has_int8: bool = True  # Quantizing a convolutional network needs the train extra.
    has_pooling_head: bool = False  # which training can tune on cached tokens
    verifies_hits: bool = False  # whether its galleries store keypoints, and re-rank with them

    @property
    def graph_path(self) -> Path:
        """The network without its weights, as `scripts/export_graphs.py` writes it."""
        return GRAPH_DIRECTORY / f"{self.name}.onnx"

    @property
    def text_graph_path(self) -> Path:
        return GRAPH_DIRECTORY / f"{self.name}-text.onnx"

    @property
    def bounds_path(self) -> Path:
        """Its `SearchBounds`, if `scripts/fit_bounds.py` has measured them."""
        return BOUNDS_DIRECTORY / f"{self.name}.json"

    @property
    def files(self) -> list[HubFile]:
        detectors = [FACE_DETECTOR] if self.preprocess.subject == "face" else []
        return [self.weights, *detectors, *([self.text.tokenizer] if self.text else [])]

    @property
    def fingerprint(self) -> str:
        """Hash only the sources, so that it is equal on every machine. The list is frozen."""
        preprocess = self.preprocess
        identity = [
            [[file.repository, file.revision, file.sha256] for file in self.files],
            [preprocess.width, preprocess.height, preprocess.grey, preprocess.subject],
            self.output,
        ]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


DINOV2_SMALL = HubFile(
    "timm/vit_small_patch14_dinov2.lvd142m",
    "4610ca143709d58a633b6397a74412c2c3842454",
    "model.safetensors",
    "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    88_240_510,
)
SIGLIP2_SOURCE = "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
SIGLIP2_BASE = HubFile(
    *SIGLIP2_SOURCE,
    "model.safetensors",
    "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    1_500_800_904,
)
SIGLIP2_TOKENIZER = HubFile(
    *SIGLIP2_SOURCE,
    "tokenizer.json",
    "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
    34_363_039,
)
RESNET50 = HubFile(
    "timm/resnet50.a1_in1k",
    "767268603ca0cb0bfe326fa87277f19c419566ef",
    "model.safetensors",
    "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    102_469_840,
)
SFACE = HubFile(
    "opencv/face_recognition_sface",
    "main",
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    38_700_000,
    is_face_model=True,
)

BUILT_IN_MODELS = {
    model.name: model
    for model in (
        BuiltInModel(
            name="general",
            description="DINOv2-S, for any kind of image",
            backbone="vit_small_patch14_dinov2.lvd142m",
            weights=DINOV2_SMALL,
            preprocess=Preprocess(width=196, height=196),
            output="vectors",
            dimensions=384,
            licence="Apache-2.0",
        ),
        BuiltInModel(
            name="siglip2",
            description="SigLIP 2, for product search by photo or by words",
            backbone="siglip2-base-patch16-224",
            weights=SIGLIP2_BASE,
            preprocess=Preprocess(width=224, height=224),
            output="vectors",
            dimensions=768,
            licence="Apache-2.0",
            text=TextTower(SIGLIP2_TOKENIZER, 64, "text_model.embeddings.token_embedding.weight"),
            float_first_mlp=False,
            has_pooling_head=True,
            verifies_hits=True,
        ),
        BuiltInModel(
            name="imagenet",
            description="ResNet-50, for animals and other things that ImageNet names",
            backbone="resnet50.a1_in1k",
            weights=RESNET50,
            preprocess=Preprocess(width=224, height=224),
            output="vectors",
            dimensions=2048,
            licence="Apache-2.0",
            has_int8=False,
        ),
        BuiltInModel(
            name="faces",
            description="YuNet and SFace, for portraits",
            backbone=SFACE.filename,
            weights=SFACE,
            preprocess=Preprocess(width=112, height=112, subject="face"),
            output="vectors",
            dimensions=128,
            licence="Apache-2.0 and MIT",
        ),
        BuiltInModel(
            name="patches",
            description="DINOv2-S's patch features, for checks and heat maps",
            backbone="vit_small_patch14_dinov2.lvd142m",
            weights=DINOV2_SMALL,
            preprocess=Preprocess(width=392, height=392),
            output="patches",
            dimensions=1152,
            licence="Apache-2.0",
        ),
    )
}


def is_built_in_embedder(name: str) -> bool:
    return name in BUILT_IN_MODELS and BUILT_IN_MODELS[name].output == "vectors"


def find_by_fingerprint(fingerprint: str) -> BuiltInModel | None:
    """Recognise a built-in model, or a calibrated copy of one."""
    matches = (model for model in BUILT_IN_MODELS.values() if model.fingerprint == fingerprint)
    return next(matches, None)
