"""The HTTP server. `listening` starts it, `app` has its routes, and `batching` runs the model for them."""

KEY_VARIABLE = "WWM_TF_API_KEY"
