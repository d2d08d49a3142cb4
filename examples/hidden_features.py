"""See what hidden units learn from Fashion-MNIST. Writes hidden_features.png."""

import fashion_data
import matplotlib.pyplot as plt
from matplotlib.colors import CenteredNorm

import cmlp

X, y, X_test, _ = fashion_data.load()

# Decay wears away the random initial weights, which would otherwise show as speckle.
net = cmlp.Network([784, 32, 10], output="softmax", weight_decay=0.003, seed=0)
net.fit(X, y, epochs=5, schedule=cmlp.CosineDecay(5))

features = net.transform(X_test)  # (pictures, units)
liveliest = features.std(axis=0).argsort()[::-1][:10]
print(f"The units that vary most: {liveliest}")

spreads = X_test.std(axis=0)  # a pixel that hardly varies does little, whatever its weight
figure, panels = plt.subplots(2, 10, figsize=(9, 2), layout="constrained")
for (above, below), unit in zip(panels.T, liveliest, strict=True):
    weights = (net.weights[0][unit] * spreads).reshape(28, 28)
    above.imshow(weights, cmap="RdBu_r", norm=CenteredNorm())
    below.imshow(X_test[features[:, unit].argmax()].reshape(28, 28), cmap="Greys")
plt.setp(panels, xticks=[], yticks=[])
panels[0, 0].set_ylabel("weights")
panels[1, 0].set_ylabel("favourite")
figure.savefig("hidden_features.png", dpi=80)
