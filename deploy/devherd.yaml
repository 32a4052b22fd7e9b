# Made from the chart by `make deploy`. Set the image, and your config in the ConfigMap.
