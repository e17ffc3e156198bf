"""Write a Triton repository with several copies each of three pretrained models, in ONNX."""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification


def embedder(path: Path) -> None:
    """Fetch a sentence encoder that is published as ONNX."""
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def reranker(path: Path) -> None:
    model = AutoModelForSequenceClassification.from_pretrained(
        "cross-encoder/ms-marco-MiniLM-L6-v2", attn_implementation="eager"
    )
    names = ["input_ids", "attention_mask", "token_type_ids"]
    example = {name: torch.ones(2, 8, dtype=torch.int64) for name in names}
    export(model, example, {0: "batch", 1: "tokens"}, path)


def classifier(path: Path) -> None:
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    export(model, {"pixel_values": torch.zeros(2, 3, 224, 224)}, {0: "batch"}, path)


def export(model: Any, example: dict[str, Any], variable: dict[int, str], path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        kwargs=example,
        f=path,
        output_names=["logits"],
        dynamic_shapes=dict.fromkeys(example, variable),
        external_data=False,
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--copies", type=int, default=4)
    args = parser.parse_args()

    for write in (embedder, reranker, classifier):
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, "model.onnx")
            write(model)
            for copy in range(1, args.copies + 1):
                version = args.repository / f"{write.__name__}-{copy}" / "1"
                version.mkdir(parents=True, exist_ok=True)
                shutil.copy(model, version)
                print(f"wrote {version / model.name}")


if __name__ == "__main__":
    main()
