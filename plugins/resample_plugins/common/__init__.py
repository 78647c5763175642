"""What several families of plugins share."""
