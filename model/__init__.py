"""R3Net in torch. Equation numbers are those of Tu et al., EMNLP 2021; † marks where their code differs."""
