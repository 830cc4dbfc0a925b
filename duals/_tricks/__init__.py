"""All the code that looks at a caller's frame, or changes a live object or the process.

Each trick carries documented behaviour for which Python, NumPy or SciPy gives no hook, and its file says
which. They depend on other people's internals, so they are kept together, and a test bans them elsewhere.
Add none: where only a trick would reach a case, refuse it clearly.

This folder is no layer. Each file stands just below the code that it serves.
"""
