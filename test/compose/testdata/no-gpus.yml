# Takes from the GPU override what an ordinary host cannot give.
services:
  berth:
    image: !reset null
    ulimits: !reset {}
    deploy: !reset {}
