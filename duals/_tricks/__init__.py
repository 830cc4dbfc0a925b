"""All the code that looks at frames, hooks the interpreter, or changes how a live object behaves.

Each trick carries documented behaviour for which Python, NumPy or SciPy gives no hook, and its file says
which. They depend on other people's internals, so they are kept together, and a test bans frames elsewhere.
Add none: where only a trick would reach a case, refuse it clearly.

This folder is no layer: each file may import what the code that it serves may.
"""
