//! What becomes of a provider's refusals, and how its calls are priced.
