"""R3Net. Equation numbers are those of Tu et al., EMNLP 2021; † marks where their code differs."""
