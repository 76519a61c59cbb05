"""Judges each call of a model on the inputs that it really got. All of it needs PyTorch."""
