"""Train a network on scikit-learn's 8 x 8 digits, and plot the loss to digits_loss.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from duals import nn


def main():
    images, labels = load_digits(return_X_y=True)
    images = images / 16
    order = np.random.default_rng(0).permutation(len(images))
    held_out, training = np.split(order, [len(order) // 4])

    network = nn.Network.random([64, 200, 10], ["relu", "identity"], seed=0)
    history = nn.train(
        network,
        images[training],
        labels[training],
        loss=nn.cross_entropy,
        optimizer=nn.Adam(0.003),
        epochs=30,
    )
    accuracy = np.mean(network(images[held_out]).argmax(axis=1) == labels[held_out])
    print(f"Accuracy on {len(held_out)} held-out images: {accuracy:.1%}")

    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    axes.semilogy(np.arange(1, len(history) + 1), history, marker=".")
    axes.set(xlabel="Epoch", ylabel="Training loss (cross-entropy)", title=f"Digits: {accuracy:.1%} held out")
    axes.grid(alpha=0.3)
    figure.savefig("digits_loss.png", dpi=120)
    plt.close(figure)
    print("Saved digits_loss.png")
    return accuracy


if __name__ == "__main__":
    main()
