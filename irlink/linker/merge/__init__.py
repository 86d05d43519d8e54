"""Carries out a resolution: joins the inputs, or edits each to stand alone."""
