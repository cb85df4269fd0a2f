"""Write the built-in models' graphs, without their weights, to `src/lookalike/models/graphs`."""

import torch

from lookalike.models.registry import BUILT_IN_MODELS, BuiltInModel
from lookalike.networks.builtin import build_builtin_network, write_unbound_graph
from lookalike.networks.siglip import load_text_tower


def export_graphs(model: BuiltInModel) -> None:
    weights_path = model.weights.fetch()
    network = build_builtin_network(model.backbone, weights_path, model.preprocess, model.output)
    pixels = torch.zeros(2, *model.preprocess.shape, dtype=torch.uint8)
    write_unbound_graph(network, pixels, model.output, model.graph_path)
    if model.text:
        tokens = torch.zeros(2, model.text.token_count, model.dimensions)
        write_unbound_graph(load_text_tower(weights_path), tokens, "vectors", model.text_graph_path)


if __name__ == "__main__":
    for built_in in BUILT_IN_MODELS.values():
        if built_in.weights.filename.endswith(".safetensors"):
            export_graphs(built_in)
