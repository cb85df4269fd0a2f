"""From an image to a network's input: the same code in training and in serving."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, PositiveInt

from lookalike.core.arrays import Pixels
from lookalike.core.exceptions import ImageError, SettingError, format_suggestion
from lookalike.core.hub import HubFile
from lookalike.images.decoding import decode_image
from lookalike.images.sources import ImageSource, get_source_name

FACE_DECODE_SIDE = 640  # enough to align a small face in a large photo
CROWD_DECODE_SIDE = 2000
MIN_FACE_PIXELS, MIN_FACE_CONTRAST = 20, 6  # a side; the deviation of grey, out of 255
INK_DECODE_SIDE = 384
MIN_DECODE_SIDE = 128  # enough for a thumbnail, however small the network

FACE_DETECTOR = HubFile(
    "opencv/face_detection_yunet",
    "main",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    232_589,
    is_face_model=True,
)

Subject = Literal["photo", "face", "ink"]
type Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the image


@dataclass(frozen=True)
class Crop:
    pixels: Pixels  # (height, width, channels)
    image: Image.Image  # the whole decoded image, perhaps reduced
    box: Box | None = None  # of a face
    face_count: int = 0  # in the whole image
    problem: str = ""  # why a face is plainly too poor to recognise


class Preprocess(BaseModel, frozen=True, extra="forbid"):
    """Crop to the subject and resize. The network itself subtracts its mean."""

    width: PositiveInt
    height: PositiveInt
    grey: bool = False
    subject: Subject = "photo"
    detector: Path | None = Field(default=None, exclude=True)  # YuNet's file, for faces

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 1 if self.grey else 3

    def with_subject(self, subject: str) -> Self:
        if subject not in (subjects := get_args(Subject)):
            hint = format_suggestion(subject, subjects)
            raise SettingError(f"`subject` '{subject}' is not known. {hint}")
        detector = FACE_DETECTOR.fetch() if subject == "face" else None
        return self.model_copy(update={"subject": subject, "detector": detector})

    def __call__(self, source: ImageSource) -> Pixels:
        """Return the (height, width, channels) input for one image."""
        return self.extract_crops(source)[0].pixels

    def extract_crops(self, source: ImageSource, all_faces: bool = False) -> list[Crop]:
        """Return the one crop of the subject or, with `all_faces`, one for each face."""
        if self.subject == "face":
            return self._extract_faces(source, all_faces)
        if self.subject == "ink":
            from lookalike.images.ink import extract_ink

            image = decode_image(source, INK_DECODE_SIDE)
            if (resized := extract_ink(image, self.width, self.height)) is None:
                name = get_source_name(source)
                raise ImageError(f"{name} is blank. Give an image with ink on it.")
        else:
            image = decode_image(source, max(self.width, self.height, MIN_DECODE_SIDE))
            resized = image.resize((self.width, self.height), Image.Resampling.BICUBIC)
        return [Crop(self._convert_to_pixels(resized), image)]

    def _extract_faces(self, source: ImageSource, all_faces: bool) -> list[Crop]:
        from lookalike.images.face_detection import FaceFinder
        from lookalike.images.faces import align_face

        assert self.detector
        image = decode_image(source, CROWD_DECODE_SIDE if all_faces else FACE_DECODE_SIDE)
        faces, face_count = FaceFinder(image, self.detector).find_faces(all_faces)
        if not faces:
            name = get_source_name(source)
            raise ImageError(f"No face was found in {name}. Give a clear photo of one.")
        crops = []
        for face in faces:
            corners = np.array([face[:2], face[:2] + face[2:4]]) / image.size
            box = tuple(corners.clip(0, 1).round(4).ravel().tolist())
            pixels = self._convert_to_pixels(align_face(image, face, self.width, self.height))
            is_small = face[2:4].min() * image.info["full_size"][0] / image.width < MIN_FACE_PIXELS
            is_faint = pixels.mean(axis=2).std() < MIN_FACE_CONTRAST
            problem = "too small" if is_small else "too dark or faint" if is_faint else ""
            crops.append(Crop(pixels, image, box, face_count, problem))
        return crops

    def _convert_to_pixels(self, image: Image.Image) -> Pixels:
        return np.asarray(image.convert("L" if self.grey else "RGB")).reshape(self.shape)
