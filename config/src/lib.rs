//! Every Skidway setting, declared once.
