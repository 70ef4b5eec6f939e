"""The everyday things that the detector looks for, and other words for them. Model-written."""

# Commas part the things. Each has its name first, then other words for it after slashes.
_GROUPS = {
    "person": """person/people/man/men/woman/women/boy/girl/child/children/kid/baby/toddler/adult/
        teenager/guy/lady/gentleman/gentlemen/crowd/player/skier/surfer/skateboarder/skater/rider/
        snowboarder/cyclist/biker/pedestrian/passenger/spectator/worker/chef/batter/catcher/umpire/
        driver/tourist/bride/groom/soldier/officer/policeman/athlete/someone/somebody""",
    "animal": """dog/puppy/pup/doggy/terrier/poodle/labrador/retriever, cat/kitten/kitty,
        horse/pony/foal, sheep/lamb/ram, cow/cattle/bull/calf/ox/oxen, elephant, zebra, giraffe,
        bear/polar bear, bird/sparrow/crow/hawk, duck/duckling, goose/geese, swan, seagull/gull,
        pigeon, parrot, owl, eagle, penguin, flamingo, peacock, chicken/hen/rooster, goat, donkey,
        pig/piglet, deer, camel, llama/alpaca, lion, tiger, leopard/cheetah, fox, wolf, panda,
        monkey/ape/gorilla, kangaroo, rhinoceros/rhino, hippopotamus/hippo, rabbit/bunny, squirrel,
        hamster/guinea pig, fish/goldfish, dolphin, whale, shark, sea lion, jellyfish, crab, frog,
        turtle/tortoise, snake, lizard, crocodile/alligator, butterfly, bee, spider, snail""",
    "vehicle": """car/automobile/sedan/suv/jeep, taxi, van/minivan, truck/lorry/pickup, ambulance,
        fire truck/fire engine, bus, train/locomotive, tram/streetcar, bicycle/bike, scooter/moped,
        motorcycle/motorbike/dirt bike, airplane/aeroplane/plane/jet/aircraft/airliner, helicopter,
        hot air balloon, boat/yacht/ferry, sailboat, ship, canoe/kayak, tractor, excavator/digger,
        carriage/wagon, cart, trailer/caravan, stroller/pram, wheelchair""",
    "food": """banana, apple, orange, lemon, lime, strawberry, blueberry, grape, cherry, peach,
        pear, pineapple, watermelon, avocado, tomato, broccoli, carrot, potato, onion, mushroom,
        bell pepper, cucumber, lettuce, corn, pumpkin, salad, sandwich, hamburger/burger, pizza,
        hot dog/hotdog, french fries/fries, taco/burrito, sushi, pasta/spaghetti/noodle, rice, soup,
        bread/toast/bun, bagel, croissant, egg, cheese, meat/steak, sausage, bacon, shrimp, pancake,
        waffle, cake, cupcake/muffin, donut/doughnut, cookie/biscuit, pie, ice cream, candy""",
    "drink": """bottle, wine glass/wineglass, cup/mug/drinking glass, coffee, beer, cocktail,
        soda can, teapot, jug""",
    "kitchenware": """fork, knife/knives, spoon, chopsticks/chopstick, bowl, plate/dish/platter,
        tray, frying pan/pan/skillet, pot/saucepan, kettle, jar, cutting board, napkin, toaster,
        oven/stove, microwave/microwave oven, refrigerator/fridge, sink/washbasin, blender,
        coffee maker, dishwasher""",
    "furniture": """chair/armchair, stool, sofa/couch, bench, bed, crib, table/dining table, desk,
        cabinet/cupboard, dresser, wardrobe, shelf, bookcase/bookshelf, lamp, chandelier, mirror,
        fireplace, rug/carpet, curtain, pillow/cushion, blanket/quilt, hammock""",
    "household item": """toilet, bathtub/tub, shower, towel, toilet paper, toothbrush, clock, vase,
        hair dryer/hair drier/hairdryer, washing machine, candle, basket, bucket, box, scissors,
        trash can/bin/garbage can, book, newspaper, magazine, notebook, pen, pencil, map, ladder,
        broom, hammer, wrench, screwdriver, shovel, sewing machine, christmas tree, cage, barrel""",
    "electronics": """television/tv/tvmonitor, computer monitor/monitor, laptop, keyboard, camera,
        computer mouse/mouse/mice, remote control/remote, cell phone/phone/cellphone/smartphone,
        tablet, headphones, loudspeaker, printer, game controller/controller, robot, drone""",
    "musical instrument": """guitar, piano, violin, cello, drum, trumpet, saxophone, flute,
        microphone""",
    "toy": "teddy bear/teddy/stuffed animal/stuffed bear, doll, balloon, kite, chessboard",
    "sports equipment": """ball/sports ball, frisbee, skis/ski, snowboard, sled, skateboard, tent,
        surfboard, baseball bat/bat, baseball glove/mitt, tennis racket/racket/racquet, golf club,
        basketball hoop, fishing rod, dumbbell, parachute""",
    "luggage": "backpack/rucksack, handbag/purse, suitcase/luggage, bag, umbrella/parasol",
    "art": "painting, poster, statue/sculpture, graffiti/mural",
    "street furniture": """traffic light/stoplight/traffic signal, fire hydrant/hydrant, stop sign,
        parking meter, street sign, sign, billboard, street lamp/streetlight/lamppost/street light,
        mailbox, traffic cone, flag, fountain, fence, gate, swing, ferris wheel, swimming pool""",
    "building": """building, house/cottage/cabin, skyscraper, church/cathedral, castle, temple,
        tower, lighthouse, windmill, barn, bridge, pier/dock""",
    "plant": """potted plant/houseplant/plant, flower/bouquet, sunflower, tulip, rose, cactus,
        tree, palm tree, bush/shrub/hedge""",
    "landscape": """mountain, hill, cliff, rock/boulder, beach, sea/ocean, lake/pond, river,
        waterfall, forest, field/meadow, grass/lawn, snow, desert, road/street, sky, cloud, moon,
        railway track/train track/railroad track, rainbow, sunset, campfire/bonfire, fireworks""",
    "clothing": """hat/cap, helmet, glasses/eyeglasses/spectacles, sunglasses, tie/necktie, scarf,
        shirt/t shirt, sweater/hoodie, jacket/coat, suit, dress, skirt, jeans, trousers/pants,
        shorts, shoe/sneaker, boot, sandal, sock, glove, apron, wetsuit, necklace, wristwatch""",
    "part": "wheel/tire, window, door, stairs/staircase, roof, chimney, faucet, license plate",
}
_ENTRIES = [
    (group, [" ".join(word.split()) for word in entry.split("/")])
    for group, entries in _GROUPS.items()
    for entry in entries.split(",")
]

GROUP_OF = {words[0]: group for group, words in _ENTRIES}
NAMES = tuple(GROUP_OF)
NAME_OF = {word: words[0] for _, words in _ENTRIES for word in words}
# Their weights. Backdrops are large and parts are many, yet a photo is seldom about either.
MINOR_GROUPS = {"landscape": 0.4, "clothing": 0.3, "part": 0.2}
# COCO's classes, and what is as often photographed. The other names need more evidence.
_COMMON = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, bench, bird,
    traffic light, fire hydrant, stop sign, parking meter, cat, dog, horse, sheep, cow, elephant,
    bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
    ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, cup,
    wine glass, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, pizza,
    hot dog, donut, cake, chair, sofa, potted plant, bed, table, toilet, television, laptop, oven,
    computer mouse, remote control, keyboard, cell phone, microwave, toaster, sink, refrigerator,
    book, clock, vase, scissors, teddy bear, hair dryer, toothbrush, computer monitor, plate, tree,
    building, flower, sign, fence, mountain, beach, sea, lake, grass, snow, road, sky"""
COMMON = {name.strip() for name in _COMMON.split(",")}
# A duck is also a bird.
KIND_OF = {
    name: kind
    for kind, names in {
        "bird": "duck/goose/swan/seagull/pigeon/parrot/owl/eagle/penguin/flamingo/peacock/chicken",
        "bear": "panda",
        "car": "taxi",
        "truck": "fire truck/ambulance",
        "train": "tram",
        "motorcycle": "scooter",
        "boat": "sailboat/ship/canoe",
        "sandwich": "hamburger",
        "cake": "cupcake",
        "chair": "stool",
        "table": "desk",
        "television": "computer monitor",
        "bag": "backpack/handbag/suitcase",
        "sign": "stop sign/street sign/billboard",
        "building": "house/skyscraper/church/castle/temple/tower/lighthouse/barn",
        "flower": "sunflower/tulip/rose",
        "tree": "palm tree/christmas tree",
        "glasses": "sunglasses",
        "glove": "baseball glove",
        "shoe": "boot/sandal",
    }.items()
    for name in names.split("/")
}
