"""Two layers in C. First: cc -O3 -shared -fPIC layer_norm.c prelu.c -o layers.so -lm"""

import ctypes

import numpy as np

import cmlp

c = ctypes.CDLL("./layers.so")
norm = cmlp.Layer(
    "layer_norm", c.layer_norm, c.layer_norm_backward, parameters=lambda n: [1] * n + [0] * n
)
prelu = cmlp.Layer("prelu", c.prelu, c.prelu_backward, parameters=lambda n: [0.25] * n)
norm.check()
prelu.check()

X = np.random.default_rng(0).normal(size=(3000, 2))
ring = np.digitize(np.hypot(*X.T), [0.9, 1.5])
sizes = [2, 32, norm, prelu, 16, norm, prelu, 3]
net = cmlp.Network(sizes, hidden="linear", output="softmax", seed=0)
net.fit(X[:2000], ring[:2000], epochs=40, schedule=cmlp.CosineDecay(40))
print(f"accuracy {np.mean(net.predict(X[2000:]).argmax(axis=1) == ring[2000:]):.3f}")
print("learned slopes:", net.weights[2][:4])

net.save("rings.cmlp")
net = cmlp.load("rings.cmlp", extensions=[norm, prelu])
