"""The peer for faces: a plain OpenCV loop. Usage: faces.py MODELS PHOTOS. It prints its seconds."""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

models, photos = map(Path, sys.argv[1:])
detector = cv2.FaceDetectorYN.create(
    str(models / "face_detection_yunet_2023mar.onnx"), "", (250, 250), 0.7
)
aligner = cv2.FaceRecognizerSF.create(str(models / "mobilefacenet.onnx"), "")
network = cv2.dnn.readNetFromONNX(str(models / "mobilefacenet.onnx"))
mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)
started = time.perf_counter()
for path in sorted(photos.glob("*/*")):
    image = cv2.imread(str(path))
    if (faces := detector.detect(image)[1]) is not None:
        crop = aligner.alignCrop(image, max(faces, key=lambda face: face[2] * face[3]))
        network.setInput((cv2.dnn.blobFromImage(crop, 1 / 255, swapRB=True) - mean) / std)
        network.forward()
print(time.perf_counter() - started)
