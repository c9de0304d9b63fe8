"""Work on stored runs. Nothing here simulates."""
