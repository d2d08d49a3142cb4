"""Learn to read handwritten digits, one picture at a time. `make demo` runs this."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import cmlp

X, y = load_digits(return_X_y=True)  # 1,797 pictures of 8 x 8 pixels, from 0 to 16
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

net = cmlp.Network([64, 64, 10], output="softmax", seed=0)
start = time.perf_counter()
net.fit(X_train, y_train, batch_size=1)
seconds = time.perf_counter() - start

accuracy = (net.predict(X_test).argmax(axis=1) == y_test).mean()
print(f"Trained a 64-64-10 network on {len(X_train):,} digits, with one update per sample.")
print(f"Speed: {net.samples / seconds:,.0f} samples per second ({seconds:.2f} s in all)")
print(f"Held-out accuracy: {accuracy:.1%} of {len(X_test)} digits")
