"""Exports models with Optimum, each laid out as the hub repository that transformers.js expects, with samples to run.

speech.f32 is a spoken sentence at 16 kHz. photo.png is NASA's portrait of an astronaut, as scikit-image ships it.
"""

import io
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
from optimum.exporters.onnx import main_export
from PIL import Image
from scipy.signal import resample_poly
from skimage.data import astronaut

OUT = Path(sys.argv[1])
SAMPLE_RATE = 16000
SENTENCE = "The weather is very good today. We will go for a long walk in the park."
# The library needs no other of Optimum's files.
KEPT = ("model.onnx", "encoder_model.onnx", "decoder_model_merged.onnx")
MODELS = {
    "whisper": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "chat": ("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    "t5": ("google-t5/t5-small", "text2text-generation-with-past"),
    "sentiment": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "text-classification"),
    "entailment": ("cross-encoder/nli-deberta-v3-xsmall", "text-classification"),
    "resnet": ("microsoft/resnet-50", "image-classification"),
    "detr": ("facebook/detr-resnet-50", "object-detection"),
}


def export(folder: Path, repository: str, task: str) -> None:
    main_export(repository, folder, task=task, opset=18, do_validation=False)
    graphs = list(folder.glob("*.onnx"))
    (folder / "onnx").mkdir()
    for graph in graphs:
        if graph.name in KEPT:
            graph.rename(folder / "onnx" / graph.name)
        else:
            graph.unlink()


def speak(sentence: str) -> np.ndarray:
    spoken = subprocess.run(["espeak-ng", "-s", "140", "--stdout", sentence], check=True, capture_output=True).stdout
    with wave.open(io.BytesIO(spoken)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 2**15
        return resample_poly(samples, SAMPLE_RATE, sound.getframerate()).astype(np.float32)


speak(SENTENCE).tofile(OUT / "speech.f32")
Image.fromarray(astronaut()).save(OUT / "photo.png")
for name, (repository, task) in MODELS.items():
    export(OUT / name, repository, task)
