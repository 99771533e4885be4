# The graphics cards that the index's pages name, by sm. Where the pages sum up, they use `family`,
# or else the first card.
x86_64:
  37: {cards: [K80]}
  52:
    family: GTX 900
    cards: [GTX 960, GTX 970, GTX 980, GTX 980 Ti, M40, M60]
  60: {cards: [P100]}
  61:
    family: GTX 10, P40
    cards: [GTX 1050, GTX 1060, GTX 1070, GTX 1080, GTX 1080 Ti, Titan Xp, P4, P40,
            Quadro P5000]
  70: {cards: [V100, Titan V]}
  75:
    family: T4, GTX 16, RTX 20
    cards: [T4, GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080, RTX 2080 Ti, Titan RTX,
            Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000]
  80: {cards: [A100, A30, A800]}
  86:
    family: RTX 30, A10, A40, RTX A6000
    cards: [RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090, A10, A10G, A40, RTX A2000,
            RTX A4000, RTX A5000, RTX A6000]
  89:
    family: RTX 40, L4, L40S
    cards: [RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090, L4, L40, L40S, RTX 4000 Ada,
            RTX 6000 Ada]
  90:
    family: H100, H200
    cards: [H100, H200, H20, H800]
  100: {cards: [B200]}
  103: {cards: [B300]}
  120:
    family: RTX 50, RTX PRO 6000
    cards: [RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, RTX PRO 6000]
aarch64:
  53: {cards: [Jetson Nano (2019), Jetson TX1]}
  62: {cards: [Jetson TX2]}
  72: {cards: [Jetson Xavier]}
  75: {cards: [T4G]}
  80: {cards: [A100]}
  87: {cards: [Jetson Orin]}
  90: {cards: [GH200]}
  100: {cards: [GB200]}
  103: {cards: [GB300]}
  110: {cards: [Jetson Thor]}
  121: {cards: [DGX Spark]}
