"""An optimizer in C, through cffi. First: cc -O3 -shared -fPIC rmsprop.c -o rmsprop.so -lm"""

import numpy as np
from cffi import FFI

import cmlp

ffi = FFI()
ffi.cdef("""
    typedef struct { float decay, epsilon; } rmsprop_settings;
    void rmsprop(float *, const float *, float *, size_t, double, uint64_t, void *);
""")
settings = ffi.new("rmsprop_settings *", {"decay": 0.99, "epsilon": 1e-8})
function = ffi.dlopen("./rmsprop.so").rmsprop
rmsprop = cmlp.Optimizer("rmsprop", function, slots=1, learning_rate=0.003, state=settings)

X = np.random.default_rng(0).normal(size=(3000, 2))
quadrant = 2 * (X[:, 0] > 0) + (X[:, 1] > 0)
net = cmlp.Network([2, 16, 4], output="softmax", optimizer=rmsprop, seed=0)
net.fit(X[:2000], quadrant[:2000], epochs=30)
print(f"accuracy {np.mean(net.predict(X[2000:]).argmax(axis=1) == quadrant[2000:]):.3f}")
