"""From PyTorch code to the text of a formula. This holds no numerics, and is imported only where PyTorch is."""
