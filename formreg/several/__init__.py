"""What is done with several fits: comparing them, testing nested ones, and tabulating them."""
