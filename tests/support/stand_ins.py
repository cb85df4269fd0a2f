"""Tiny random networks that replace the built-in models in a cache."""

import json
import string

import numpy as np
import onnx
from onnx import numpy_helper

from lookalike.models import builtin, registry
from lookalike.models.building import write_manifest
from lookalike.models.registry import BUILT_IN_MODELS

GRAPH_TEMPLATE = """
<ir_version: 9, opset_import: ["" : 20]>
stand_in (uint8[batch, {side}, {side}, 3] pixels) => (float[{shape}] {output}) {{
    floats = Cast <to = 1> (pixels)
    centred = Sub(floats, mean)
    planes = Transpose <perm = [0, 3, 1, 2]> (centred)
    pooled = AveragePool <kernel_shape = [14, 14], strides = [14, 14]> (planes)
    features = Conv(pooled, kernel)
    arranged = {arrange}
    {output} = LpNormalization <axis = -1> (arranged)
}}
"""


def install_stand_in(name):
    model = BUILT_IN_MODELS[name]
    side, is_grid = model.preprocess.width, model.output == "patches"
    arrange = "Transpose <perm = [0, 2, 3, 1]> (features)" if is_grid else "Flatten(features)"
    shape = "batch, rows, columns, width" if is_grid else "batch, width"
    network = onnx.parser.parse_model(
        GRAPH_TEMPLATE.format(side=side, shape=shape, output=model.output, arrange=arrange)
    )
    kernel_side = 1 if is_grid else side // 14
    kernel = np.random.default_rng(0).normal(size=(model.dimensions, 3, kernel_side, kernel_side))
    for tensor_name, values in (("kernel", kernel), ("mean", 127.3)):
        network.graph.initializer.append(numpy_helper.from_array(np.float32(values), tensor_name))
    (directory := builtin._get_directory(model)).mkdir(parents=True)
    onnx.save(network, directory / "float.onnx")
    fields = {"backbone": model.backbone, "dimensions": model.dimensions}
    write_manifest(directory, model.preprocess, fingerprint=model.fingerprint, **fields)


def write_tiny_siglip(directory):
    """Write a checkpoint, a tokenizer and graphs, as the publisher and `export_graphs.py` do."""
    import torch
    from safetensors.torch import save_file

    from lookalike.networks.builtin import write_unbound_graph
    from lookalike.networks.siglip import ImageTower, TextTower, TowerShape

    model, tokens = BUILT_IN_MODELS["siglip2"], ["<pad>", "<eos>", "<unk>", *string.printable]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        image_tower = ImageTower(TowerShape(model.dimensions, 32, 1, 49), patch_side=32).eval()
        text_tower = TextTower(TowerShape(model.dimensions, 32, 1, 64)).eval()
        weights = {model.text.embedding_key: 5 * torch.randn(len(tokens), model.dimensions)}
        for tower, name, example in (
            (image_tower, "siglip2.onnx", torch.zeros(2, 224, 224, 3, dtype=torch.uint8)),
            (text_tower, "siglip2-text.onnx", torch.zeros(2, 64, model.dimensions)),
        ):
            for key, tensor in tower.state_dict().items():
                # The exporter would merge equal tensors. Positions would swamp the image.
                scale = 0.1 if "position" in key else 1
                weights[tower.get_checkpoint_key(key)] = tensor.mul_(scale).add_(
                    torch.randn_like(tensor) / 1000
                )
            write_unbound_graph(tower, example, "vectors", directory / name)
    save_file(weights, directory / model.weights.filename)
    sequence, end = (
        {kind: {"id": id, "type_id": 0}}
        for kind, id in (("Sequence", "A"), ("SpecialToken", "<eos>"))
    )
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "vocab": {token: id for id, token in enumerate(tokens)},
            "merges": [],
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [sequence, end],
            "pair": [sequence, end, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"<eos>": {"id": "<eos>", "ids": [1], "tokens": ["<eos>"]}},
        },
    }
    (directory / model.text.tokenizer.filename).write_text(json.dumps(tokenizer))
    return directory


def install_tiny_siglip(directory, monkeypatch):
    monkeypatch.setenv("LOOKALIKE_CACHE", str(directory / "cache"))
    monkeypatch.setattr(registry, "GRAPH_DIRECTORY", directory)
    for file in BUILT_IN_MODELS["siglip2"].files:
        for method in ("fetch", "find_local_copy"):
            monkeypatch.setitem(vars(file), method, lambda path=directory / file.filename: path)
