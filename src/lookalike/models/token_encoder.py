"""The tokens that enter a model's pooling head, from the runtime that suits the job."""

import functools

from lookalike.models.encoder import Encoder
from lookalike.models.manifest import FLOAT_GRAPH_FILE, INT8_GRAPH_FILE
from lookalike.runtimes import Runtime
from lookalike.runtimes.openvino import OpenVinoRuntime, read_graph, truncate_graph

POOLING_INPUT = "/post_layernorm/LayerNormalization_output_0"
POOLING_PREFIX = "vision_model.head."  # of the head's weights


class TokenEncoder(Encoder):
    """Its output is (tokens, width) for each image."""

    output_name = "tokens"

    def __init__(self, model: Encoder) -> None:
        super().__init__(model.directory, model.device)
        self.preprocess = model.preprocess

    @functools.cached_property
    def _cpu_runtime(self) -> Runtime:
        precision = Encoder(self.directory, "cpu").get_runtime().precision
        path = self.directory / (INT8_GRAPH_FILE if precision == "int8" else FLOAT_GRAPH_FILE)
        graph = read_graph(path, self.preprocess.shape)
        return OpenVinoRuntime(truncate_graph(graph, POOLING_INPUT, self.output_name), precision)
