"""Error distributions and their priors."""
