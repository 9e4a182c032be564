"""`--seeds`: the same run on several seeds, and the best of them."""
