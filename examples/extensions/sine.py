"""An activation in C, through ctypes. First: cc -O3 -shared -fPIC sine.c -o sine.so -lm"""

import ctypes

import numpy as np

import cmlp

library = ctypes.CDLL("./sine.so")
sine = cmlp.Activation("sine", library.sine, library.sine_slope, state=ctypes.c_float(6))
sine.check()

X = np.linspace(-1, 1, 500).reshape(-1, 1)
y = np.sin(9 * X) * np.cos(4 * X)
for hidden in ("tanh", sine):
    net = cmlp.Network([1, 32, 32, 1], hidden=hidden, optimizer=cmlp.Adam(), seed=0)
    net.fit(X, y, epochs=100)
    print(f"{net.activations[0]}: loss {net.loss(X, y):.5f}")

net.save("wave.cmlp")
net = cmlp.load("wave.cmlp", extensions=[sine])
