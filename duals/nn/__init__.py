"""Small dense networks, trained by backpropagation. It is built on the public transforms."""

from duals.nn._files import load, save
from duals.nn._network import Network, cross_entropy, squared_loss
from duals.nn._training import SGD, Adam, train

__all__ = ["SGD", "Adam", "Network", "cross_entropy", "load", "save", "squared_loss", "train"]

for _name in __all__:
    globals()[_name].__module__ = __name__  # pickles then name the public home
