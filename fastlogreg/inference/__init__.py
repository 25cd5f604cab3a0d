"""What a fit means: separation, Firth's estimate, standard errors and their table."""
