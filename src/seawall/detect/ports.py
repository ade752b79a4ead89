"""What is known of particular ports."""

# Shape alone shows amplification from many senders. These ports name it, and show it from a few.
REFLECTORS = {
    **{
        17: "QOTD",
        19: "chargen",
        53: "DNS",
        69: "TFTP",
        111: "portmap",
        123: "NTP",
        137: "NetBIOS",
        161: "SNMP",
    },
    **{
        389: "CLDAP",
        520: "RIP",
        1434: "MSSQL",
        1900: "SSDP",
        3283: "ARD",
        3702: "WS-Discovery",
        5353: "mDNS",
    },
    **{5683: "CoAP", 10001: "Ubiquiti", 11211: "memcached", 37810: "Dahua", 47808: "BACnet"},
}
# Services that never answer: traps, syslog, flow export, metrics, and tunnels.
COLLECTORS = [162, 514, 2055, 2056, 4739, 4789, 6081, 6343, 6831, 6832, 8125, 8472, 9995, 9996, 12201, 25826]
WEB = [80, 443, 8000, 8008, 8080, 8443, 8888]
