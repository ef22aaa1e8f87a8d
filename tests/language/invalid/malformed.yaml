outputs:
  y: {unit: %}
