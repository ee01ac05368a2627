"""What must outlive the store, kept in the registry: logged entries, and who was erased."""
