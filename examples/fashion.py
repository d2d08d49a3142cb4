"""Train on Fashion-MNIST, from Debian's dataset-fashion-mnist or a folder that you name."""

import argparse

import fashion_data

import cmlp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", help="where the four *-ubyte.gz files are")
parser.add_argument("--epochs", type=int, default=10)
options = parser.parse_args()


def report(net: cmlp.Network, history: cmlp.History) -> None:
    print(f"epoch {net.epochs:2}: validation loss {history.validation_loss[-1]:.4f}")


X, y, X_test, y_test = fashion_data.load(options.folder)

# The pixels stay bytes: the network scales each one as it reads it.
net = cmlp.Network([784, 128, 10], output="softmax", seed=0)
schedule = cmlp.CosineDecay(options.epochs)
net.fit(X, y, epochs=options.epochs, validation=0.1, schedule=schedule, callback=report)

print(f"Test accuracy: {(net.predict(X_test).argmax(axis=1) == y_test).mean():.1%}")
