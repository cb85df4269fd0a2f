"""From files, bytes and arrays to the pixels that a network takes."""

from lookalike.images.decoding import MAX_PIXELS, decode_image
from lookalike.images.discovery import IMAGE_SUFFIXES, expand_sources, find_images
from lookalike.images.preprocessing import Box, Crop, Preprocess, Subject
from lookalike.images.sources import (
    Images,
    ImageSource,
    Region,
    Upload,
    Url,
    compute_content_hash,
    get_source_name,
    iterate_source_paths,
)
from lookalike.images.thumbnails import encode_thumbnail, resize_to_fit

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "Box",
    "Crop",
    "ImageSource",
    "Images",
    "Preprocess",
    "Region",
    "Subject",
    "Upload",
    "Url",
    "compute_content_hash",
    "decode_image",
    "encode_thumbnail",
    "expand_sources",
    "find_images",
    "get_source_name",
    "iterate_source_paths",
    "resize_to_fit",
]
