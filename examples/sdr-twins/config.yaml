# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # RTL-SDR sticks all come with the serial 00000001, so they are told apart by port.
  # libusb looks for the node under its bus address, so the path stays as it is.
  - name: sdr
    match: {subsystem: usb, usb: "0bda:2838"}
    env:
      SDR_PORTS: "{port}"
    expect: 2
