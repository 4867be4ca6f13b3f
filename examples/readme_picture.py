"""Draw the README's picture, as overview.png in the working directory."""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline
from sksurv.datasets import load_veterans_lung_cancer
from sksurv.preprocessing import OneHotEncoder

from skflexsurv import BayesianTwoPieceAFT, plotting

X, y = load_veterans_lung_cancer()
model = make_pipeline(OneHotEncoder(), BayesianTwoPieceAFT(random_state=0)).fit(X, y)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.3), layout="constrained")
fitness = (X["Karnofsky_score"] >= 60).map({True: "60 or more", False: "under 60"})
plotting.KaplanMeierDisplay.from_estimator(model, X, y, groups=fitness, ax=left)
left.set(title="Survival by Karnofsky score", xlabel="Days", xlim=(0, 500))
plotting.TimeRatioDisplay.from_estimator(model, ax=right)
right.set(title="Effects on survival time")
figure.savefig("overview.png", dpi=110)
