"""Networks that were trained by connectionist temporal classification (CTC), as acoustic models."""
