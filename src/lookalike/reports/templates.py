"""Filling the HTML pages. Every value is escaped, and every image is inside the page."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from lookalike.core.files import escape_surrogates


def render_template(name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    return escape_surrogates(environment.get_template(name).render(values))


def encode_data_url(content: bytes, image_format: str = "jpeg") -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"
