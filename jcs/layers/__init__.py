"""Network layers. All take channels last."""
