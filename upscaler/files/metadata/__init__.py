"""What an image file holds beside its pixels."""
