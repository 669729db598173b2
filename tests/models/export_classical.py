"""Trains small scikit-learn, XGBoost and LightGBM models, and writes each as NAME.onnx, with its feeds in NAME.json."""

import json
import sys
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import xgboost
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn import (
    calibration,
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

OPSETS = {"": 18, "ai.onnx.ml": 3}
TRAINED, FED, FEATURES = 300, 40, 6

random = np.random.default_rng(1)
X = random.normal(size=(TRAINED + FED, FEATURES)).astype(np.float32)
WITH_GAPS = np.where(random.random(X.shape) < 0.1, np.nan, X).astype(np.float32)
AMOUNT = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * random.normal(size=len(X))
TARGETS = {
    "two": np.where(AMOUNT > 0, 7, 3),
    "three": np.array(["low", "mid", "high"])[np.digitize(AMOUNT, [-0.5, 0.5])],
}
TABLE = pd.DataFrame(
    {
        "age": WITH_GAPS[:, 0],
        "fare": X[:, 2],
        "port": random.choice(["Cobh", "Québec", "Le Havre"], len(X)),
        "deck": random.choice(["A", "B", "C", "missing"], len(X)),
        "rank": random.integers(1, 4, len(X)),
    }
)
TABLE.loc[TRAINED, "port"] = "never seen"


def classifiers() -> dict:
    forest = ensemble.RandomForestClassifier(10, random_state=0)
    logistic = linear_model.LogisticRegression()
    return {
        "logistic": make_pipeline(preprocessing.StandardScaler(), logistic),
        "ridge": linear_model.RidgeClassifier(),
        "sgd": linear_model.SGDClassifier(loss="log_loss", random_state=0),
        "linear-svc": svm.LinearSVC(),
        "svc": svm.SVC(),
        "svc-probabilities": svm.SVC(probability=True, random_state=0),
        "svc-poly": svm.NuSVC(kernel="poly"),
        "tree": tree.DecisionTreeClassifier(random_state=0),
        "forest": forest,
        "extra-trees": ensemble.ExtraTreesClassifier(10, random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
        "adaboost": ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
        "bagging": ensemble.BaggingClassifier(n_estimators=3, random_state=0),
        "voting": ensemble.VotingClassifier([("a", logistic), ("b", forest)], voting="soft", flatten_transform=False),
        "stacking": ensemble.StackingClassifier([("a", logistic), ("b", forest)], cv=2),
        "one-against-rest": multiclass.OneVsRestClassifier(logistic),
        "calibrated": calibration.CalibratedClassifierCV(logistic, method="isotonic", cv=2),
        "neighbours": neighbors.KNeighborsClassifier(),
        "perceptrons": neural_network.MLPClassifier((8,), max_iter=50, random_state=0),
        "gaussian-bayes": naive_bayes.GaussianNB(),
        "bernoulli-bayes": naive_bayes.BernoulliNB(),
        "multinomial-bayes": make_pipeline(preprocessing.MinMaxScaler(), naive_bayes.MultinomialNB()),
        "discriminant": discriminant_analysis.LinearDiscriminantAnalysis(),
    }


def others() -> dict:
    return {
        "least-squares": make_pipeline(preprocessing.PolynomialFeatures(), linear_model.LinearRegression()),
        "svr": svm.SVR(),
        "one-class": svm.OneClassSVM(),
        "forest-regressor": ensemble.RandomForestRegressor(10, random_state=0),
        "boosting-regressor": ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0),
        "neighbours-regressor": neighbors.KNeighborsRegressor(weights="distance"),
        "isolation": ensemble.IsolationForest(n_estimators=3, random_state=0),
        "means": cluster.KMeans(3, random_state=0),
        "mixture": mixture.GaussianMixture(2, random_state=0),
        "bins": preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
        "transforms": make_pipeline(
            preprocessing.RobustScaler(),
            preprocessing.Normalizer(),
            decomposition.PCA(4),
            feature_selection.SelectKBest(feature_selection.f_regression, k=3),
            preprocessing.Binarizer(),
        ),
    }


def table_pipeline():
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    decks = make_pipeline(impute.SimpleImputer(missing_values="missing", strategy="most_frequent"), preprocessing.OrdinalEncoder())
    columns = [
        ("numbers", numbers, ["age", "fare"]),
        ("categories", preprocessing.OneHotEncoder(handle_unknown="ignore"), ["port", "rank"]),
        ("decks", decks, ["deck"]),
    ]
    return make_pipeline(ColumnTransformer(columns), ensemble.RandomForestClassifier(10, random_state=0))


def wire(array: np.ndarray) -> dict:
    """Numbers go as text too, since JSON has no NaN."""
    kind = "string" if array.dtype.kind in "OU" else array.dtype.name
    return {"type": kind, "dims": list(array.shape), "values": [str(value) for value in array.flat]}


def save(out: Path, name: str, model, feeds: dict) -> None:
    (out / f"{name}.onnx").write_bytes(model.SerializeToString())
    (out / f"{name}.json").write_text(json.dumps({key: wire(array[TRAINED:]) for key, array in feeds.items()}))


def export_estimator(out: Path, name: str, estimator, x: np.ndarray, y: np.ndarray, **wishes) -> None:
    estimator.fit(x[:TRAINED], y[:TRAINED])
    has_zipmap = is_classifier(estimator) and not isinstance(estimator, svm.LinearSVC)
    options = {"zipmap": False, **wishes} if has_zipmap else None
    save(out, name, to_onnx(estimator, x[:1], options=options, target_opset=OPSETS), {"X": x})


def export_table(out: Path) -> None:
    pipeline = table_pipeline().fit(TABLE[:TRAINED], TARGETS["three"][:TRAINED])
    kinds = {"f": FloatTensorType, "i": Int64TensorType, "O": StringTensorType}
    feeds = {name: TABLE[[name]].to_numpy() for name in TABLE}
    types = [(name, kinds[column.dtype.kind]([None, 1])) for name, column in feeds.items()]
    save(out, "table", to_onnx(pipeline, initial_types=types, options={"zipmap": False}, target_opset=OPSETS), feeds)
    (out / "zipmap.onnx").write_bytes(to_onnx(pipeline, initial_types=types, target_opset=OPSETS).SerializeToString())


def export_boosters(out: Path) -> None:
    x = WITH_GAPS.copy()
    x[:, 5] = np.digitize(AMOUNT, [-1, 0, 1]) * 3 % 5
    types = [("X", booster_types.FloatTensorType([None, FEATURES]))]
    targets = {name: np.unique(y, return_inverse=True)[1] for name, y in TARGETS.items()} | {"amount": AMOUNT}
    for name, y in targets.items():
        regresses = name == "amount"
        extreme = (xgboost.XGBRegressor if regresses else xgboost.XGBClassifier)(n_estimators=20, n_jobs=1)
        extreme.fit(x[:TRAINED], y[:TRAINED])
        save(out, f"xgboost-{name}", onnxmltools.convert_xgboost(extreme, initial_types=types), {"X": x})
        light = (lightgbm.LGBMRegressor if regresses else lightgbm.LGBMClassifier)(n_estimators=20, n_jobs=1, verbose=-1)
        light.fit(x[:TRAINED], y[:TRAINED], categorical_feature=[5])
        save(out, f"lightgbm-{name}", onnxmltools.convert_lightgbm(light, initial_types=types, zipmap=False), {"X": x})


def main(out: Path) -> None:
    warnings.simplefilter("ignore")
    for classes, y in TARGETS.items():
        for name, estimator in classifiers().items():
            export_estimator(out, f"{name}-{classes}", estimator, X, y)
    for name, estimator in others().items():
        export_estimator(out, name, estimator, X, AMOUNT)
    two_amounts = np.stack([AMOUNT, X[:, 3]], axis=1)
    export_estimator(out, "two-targets", ensemble.ExtraTreesRegressor(5, random_state=0), X, two_amounts)
    export_estimator(out, "two-models", multioutput.MultiOutputRegressor(linear_model.Ridge()), X, two_amounts)
    export_estimator(out, "doubles", ensemble.RandomForestClassifier(10, random_state=0), X.astype(np.float64), TARGETS["three"])
    export_estimator(out, "histograms", ensemble.HistGradientBoostingClassifier(max_iter=10), WITH_GAPS, TARGETS["two"])
    few_trees = ensemble.RandomForestClassifier(3, random_state=0)
    export_estimator(out, "paths", few_trees, X, TARGETS["three"], decision_path=True, decision_leaf=True)
    export_table(out)
    export_boosters(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
