"""The generated pages of the site: the catalogue and the reference."""
