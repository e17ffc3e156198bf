"""Train models/iris/1/model.onnx. Run it with `uv run examples/train_iris.py`.

The data is the copy that scikit-learn ships of R. A. Fisher's Iris set ("The use of multiple
measurements in taxonomic problems", 1936), which Edgar Anderson measured.
"""

# /// script
# requires-python = ">=3.11"
# dependencies = ["scikit-learn==1.9.1", "skl2onnx==1.20.0"]
# ///

from pathlib import Path

from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def main() -> None:
    iris = load_iris()
    species = iris.target_names[iris.target]
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    accuracy = cross_val_score(pipeline, iris.data, species, cv=5).mean()
    print(f"accuracy over five folds: {accuracy:.1%}")

    model = convert_sklearn(
        pipeline.fit(iris.data, species),
        name="iris",
        initial_types=[("measurements", FloatTensorType([None, 4]))],
        final_types=[
            ("species", StringTensorType([None])),
            ("probabilities", FloatTensorType([None, 3])),
        ],
        options={"zipmap": False},  # Triton carries tensors, not maps
        target_opset=17,
    )
    folder = Path(__file__).parent / "models" / "iris"
    (folder / "1" / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "labels.txt").write_text("\n".join(pipeline.classes_) + "\n")


if __name__ == "__main__":
    main()
